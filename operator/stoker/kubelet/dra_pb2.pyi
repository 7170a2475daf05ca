from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PluginInfo(_message.Message):
    __slots__ = ("type", "name", "endpoint", "supported_versions")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ENDPOINT_FIELD_NUMBER: _ClassVar[int]
    SUPPORTED_VERSIONS_FIELD_NUMBER: _ClassVar[int]
    type: str
    name: str
    endpoint: str
    supported_versions: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, type: _Optional[str] = ..., name: _Optional[str] = ..., endpoint: _Optional[str] = ..., supported_versions: _Optional[_Iterable[str]] = ...) -> None: ...

class RegistrationStatus(_message.Message):
    __slots__ = ("plugin_registered", "error")
    PLUGIN_REGISTERED_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    plugin_registered: bool
    error: str
    def __init__(self, plugin_registered: _Optional[bool] = ..., error: _Optional[str] = ...) -> None: ...

class ClaimsRequest(_message.Message):
    __slots__ = ("claims",)
    class Claim(_message.Message):
        __slots__ = ("namespace", "uid", "name")
        NAMESPACE_FIELD_NUMBER: _ClassVar[int]
        UID_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        namespace: str
        uid: str
        name: str
        def __init__(self, namespace: _Optional[str] = ..., uid: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...
    CLAIMS_FIELD_NUMBER: _ClassVar[int]
    claims: _containers.RepeatedCompositeFieldContainer[ClaimsRequest.Claim]
    def __init__(self, claims: _Optional[_Iterable[_Union[ClaimsRequest.Claim, _Mapping]]] = ...) -> None: ...

class PrepareResponse(_message.Message):
    __slots__ = ("claims",)
    class Device(_message.Message):
        __slots__ = ("request_names", "pool_name", "device_name", "cdi_device_ids")
        REQUEST_NAMES_FIELD_NUMBER: _ClassVar[int]
        POOL_NAME_FIELD_NUMBER: _ClassVar[int]
        DEVICE_NAME_FIELD_NUMBER: _ClassVar[int]
        CDI_DEVICE_IDS_FIELD_NUMBER: _ClassVar[int]
        request_names: _containers.RepeatedScalarFieldContainer[str]
        pool_name: str
        device_name: str
        cdi_device_ids: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, request_names: _Optional[_Iterable[str]] = ..., pool_name: _Optional[str] = ..., device_name: _Optional[str] = ..., cdi_device_ids: _Optional[_Iterable[str]] = ...) -> None: ...
    class Claim(_message.Message):
        __slots__ = ("devices", "error")
        DEVICES_FIELD_NUMBER: _ClassVar[int]
        ERROR_FIELD_NUMBER: _ClassVar[int]
        devices: _containers.RepeatedCompositeFieldContainer[PrepareResponse.Device]
        error: str
        def __init__(self, devices: _Optional[_Iterable[_Union[PrepareResponse.Device, _Mapping]]] = ..., error: _Optional[str] = ...) -> None: ...
    class ClaimsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: PrepareResponse.Claim
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[PrepareResponse.Claim, _Mapping]] = ...) -> None: ...
    CLAIMS_FIELD_NUMBER: _ClassVar[int]
    claims: _containers.MessageMap[str, PrepareResponse.Claim]
    def __init__(self, claims: _Optional[_Mapping[str, PrepareResponse.Claim]] = ...) -> None: ...

class UnprepareResponse(_message.Message):
    __slots__ = ("claims",)
    class Claim(_message.Message):
        __slots__ = ("error",)
        ERROR_FIELD_NUMBER: _ClassVar[int]
        error: str
        def __init__(self, error: _Optional[str] = ...) -> None: ...
    class ClaimsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: UnprepareResponse.Claim
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[UnprepareResponse.Claim, _Mapping]] = ...) -> None: ...
    CLAIMS_FIELD_NUMBER: _ClassVar[int]
    claims: _containers.MessageMap[str, UnprepareResponse.Claim]
    def __init__(self, claims: _Optional[_Mapping[str, UnprepareResponse.Claim]] = ...) -> None: ...

class HealthResponse(_message.Message):
    __slots__ = ("devices",)
    class Status(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        UNKNOWN: _ClassVar[HealthResponse.Status]
        HEALTHY: _ClassVar[HealthResponse.Status]
        UNHEALTHY: _ClassVar[HealthResponse.Status]
    UNKNOWN: HealthResponse.Status
    HEALTHY: HealthResponse.Status
    UNHEALTHY: HealthResponse.Status
    class DeviceID(_message.Message):
        __slots__ = ("pool_name", "device_name")
        POOL_NAME_FIELD_NUMBER: _ClassVar[int]
        DEVICE_NAME_FIELD_NUMBER: _ClassVar[int]
        pool_name: str
        device_name: str
        def __init__(self, pool_name: _Optional[str] = ..., device_name: _Optional[str] = ...) -> None: ...
    class Device(_message.Message):
        __slots__ = ("id", "status", "last_updated_time", "message")
        ID_FIELD_NUMBER: _ClassVar[int]
        STATUS_FIELD_NUMBER: _ClassVar[int]
        LAST_UPDATED_TIME_FIELD_NUMBER: _ClassVar[int]
        MESSAGE_FIELD_NUMBER: _ClassVar[int]
        id: HealthResponse.DeviceID
        status: HealthResponse.Status
        last_updated_time: int
        message: str
        def __init__(self, id: _Optional[_Union[HealthResponse.DeviceID, _Mapping]] = ..., status: _Optional[_Union[HealthResponse.Status, str]] = ..., last_updated_time: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    devices: _containers.RepeatedCompositeFieldContainer[HealthResponse.Device]
    def __init__(self, devices: _Optional[_Iterable[_Union[HealthResponse.Device, _Mapping]]] = ...) -> None: ...
