from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AllocatableResourcesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class AllocatableResourcesResponse(_message.Message):
    __slots__ = ("devices",)
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    devices: _containers.RepeatedCompositeFieldContainer[ListPodResourcesResponse.Devices]
    def __init__(self, devices: _Optional[_Iterable[_Union[ListPodResourcesResponse.Devices, _Mapping]]] = ...) -> None: ...

class ListPodResourcesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListPodResourcesResponse(_message.Message):
    __slots__ = ("pods",)
    class Devices(_message.Message):
        __slots__ = ("resource_name", "device_ids")
        RESOURCE_NAME_FIELD_NUMBER: _ClassVar[int]
        DEVICE_IDS_FIELD_NUMBER: _ClassVar[int]
        resource_name: str
        device_ids: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, resource_name: _Optional[str] = ..., device_ids: _Optional[_Iterable[str]] = ...) -> None: ...
    class Claim(_message.Message):
        __slots__ = ("name", "namespace", "devices")
        class Device(_message.Message):
            __slots__ = ("cdi_devices",)
            class CdiDevice(_message.Message):
                __slots__ = ("name",)
                NAME_FIELD_NUMBER: _ClassVar[int]
                name: str
                def __init__(self, name: _Optional[str] = ...) -> None: ...
            CDI_DEVICES_FIELD_NUMBER: _ClassVar[int]
            cdi_devices: _containers.RepeatedCompositeFieldContainer[ListPodResourcesResponse.Claim.Device.CdiDevice]
            def __init__(self, cdi_devices: _Optional[_Iterable[_Union[ListPodResourcesResponse.Claim.Device.CdiDevice, _Mapping]]] = ...) -> None: ...
        NAME_FIELD_NUMBER: _ClassVar[int]
        NAMESPACE_FIELD_NUMBER: _ClassVar[int]
        DEVICES_FIELD_NUMBER: _ClassVar[int]
        name: str
        namespace: str
        devices: _containers.RepeatedCompositeFieldContainer[ListPodResourcesResponse.Claim.Device]
        def __init__(self, name: _Optional[str] = ..., namespace: _Optional[str] = ..., devices: _Optional[_Iterable[_Union[ListPodResourcesResponse.Claim.Device, _Mapping]]] = ...) -> None: ...
    class Container(_message.Message):
        __slots__ = ("name", "devices", "claims")
        NAME_FIELD_NUMBER: _ClassVar[int]
        DEVICES_FIELD_NUMBER: _ClassVar[int]
        CLAIMS_FIELD_NUMBER: _ClassVar[int]
        name: str
        devices: _containers.RepeatedCompositeFieldContainer[ListPodResourcesResponse.Devices]
        claims: _containers.RepeatedCompositeFieldContainer[ListPodResourcesResponse.Claim]
        def __init__(self, name: _Optional[str] = ..., devices: _Optional[_Iterable[_Union[ListPodResourcesResponse.Devices, _Mapping]]] = ..., claims: _Optional[_Iterable[_Union[ListPodResourcesResponse.Claim, _Mapping]]] = ...) -> None: ...
    class Pod(_message.Message):
        __slots__ = ("name", "namespace", "containers")
        NAME_FIELD_NUMBER: _ClassVar[int]
        NAMESPACE_FIELD_NUMBER: _ClassVar[int]
        CONTAINERS_FIELD_NUMBER: _ClassVar[int]
        name: str
        namespace: str
        containers: _containers.RepeatedCompositeFieldContainer[ListPodResourcesResponse.Container]
        def __init__(self, name: _Optional[str] = ..., namespace: _Optional[str] = ..., containers: _Optional[_Iterable[_Union[ListPodResourcesResponse.Container, _Mapping]]] = ...) -> None: ...
    PODS_FIELD_NUMBER: _ClassVar[int]
    pods: _containers.RepeatedCompositeFieldContainer[ListPodResourcesResponse.Pod]
    def __init__(self, pods: _Optional[_Iterable[_Union[ListPodResourcesResponse.Pod, _Mapping]]] = ...) -> None: ...
