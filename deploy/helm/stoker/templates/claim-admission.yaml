{{- /* The agent repeats these checks, and adds device-specific ones, before it changes a device. */}}
{{- if semverCompare ">=1.34.0-0" .Capabilities.KubeVersion.Version }}
{{- /* The agent's pattern. It comes first, as comparing a quantity with a long exponent is slow. */}}
{{- $pattern := `^[+]?([0-9]{1,19}([.][0-9]{0,9})?|[.][0-9]{1,9})([kKMGTP]i?|[eE][+]?[0-9]{1,2})?$` }}
{{- $size := print `(type(%[1]s) == int || type(%[1]s) == string) && [string(%[1]s)].all(q, q.matches('` $pattern
  `') ? isQuantity(q) && !quantity(q).isLessThan(quantity('1Mi')) && quantity(q).isLessThan(quantity('1Ei')) : false)` }}
{{- $quantity := "must be a quantity of at least 1Mi, such as 10Gi" }}
{{- /* Each rule: its sections, its field, a CEL condition on each section x, and the message. */}}
{{- $rules := list
  (list "configs" "" `x.all(k, k in ['apiVersion', 'kind', 'sharing', 'iommu'])`
    "has an unknown field; the fields here are apiVersion, kind, sharing, iommu")
  (list "configs" ".apiVersion" `x.?apiVersion.orValue('') == 'resource.nvidia.com/v1beta1'`
    "must be resource.nvidia.com/v1beta1")
  (list "configs" ".kind" `x.?kind.orValue('') in ['GpuConfig', 'MigDeviceConfig', 'VfioDeviceConfig']`
    "must be GpuConfig, MigDeviceConfig or VfioDeviceConfig")
  (list "configs" ".sharing" `x.kind != 'VfioDeviceConfig' || x.?sharing.orValue(null) == null`
    "a VfioDeviceConfig does not have it")
  (list "configs" ".iommu" `x.kind == 'VfioDeviceConfig' || x.?iommu.orValue(null) == null`
    "only a VfioDeviceConfig has it")
  (list "iommu" ".iommu" `type(x) == map && x.all(k, k in ['backendPolicy', 'enableAPIDevice'])`
    "must be a section with no other fields than backendPolicy, enableAPIDevice")
  (list "iommu" ".iommu.backendPolicy"
    `x.?backendPolicy.orValue(null) in [dyn(null), dyn('LegacyOnly'), dyn('PreferIommuFD')]`
    "must be LegacyOnly or PreferIommuFD")
  (list "iommu" ".iommu.enableAPIDevice"
    `[x.?enableAPIDevice.orValue(null)].all(v, v == null || type(v) == bool)`
    "must be true or false, without quotes")
  (list "sharing" ".sharing" `type(x) == map && x.all(k, k in ['strategy', 'timeSlicingConfig', 'mpsConfig'])`
    "must be a section with no other fields than strategy, timeSlicingConfig, mpsConfig")
  (list "sharing" ".sharing.strategy" `x.?strategy.orValue('') in ['TimeSlicing', 'MPS']`
    "must be TimeSlicing or MPS")
  (list "sharing" ".sharing" `x.?mpsConfig.orValue(null) == null || x.strategy == 'MPS'`
    "mpsConfig needs the strategy MPS")
  (list "sharing" ".sharing" `x.?timeSlicingConfig.orValue(null) == null || x.strategy != 'MPS'`
    "timeSlicingConfig needs the strategy TimeSlicing")
  (list "configs" ".sharing.timeSlicingConfig"
    `x.kind == 'GpuConfig' || x.?sharing.orValue(null) == null || x.sharing.?timeSlicingConfig.orValue(null) == null`
    "only a GpuConfig has it")
  (list "slicing" ".sharing.timeSlicingConfig" `type(x) == map && x.all(k, k == 'interval')`
    "must be a section with no other field than interval")
  (list "slicing" ".sharing.timeSlicingConfig.interval"
    `x.?interval.orValue(null) in [dyn(null), dyn('Default'), dyn('Short'), dyn('Medium'), dyn('Long')]`
    "must be Default, Short, Medium or Long")
  (list "mps" ".sharing.mpsConfig"
    `type(x) == map && x.all(k, k in ['defaultActiveThreadPercentage', 'defaultPinnedDeviceMemoryLimit', 'defaultPerDevicePinnedMemoryLimit', 'multiUser'])`
    "must be a section with no other fields than defaultActiveThreadPercentage, defaultPinnedDeviceMemoryLimit, defaultPerDevicePinnedMemoryLimit, multiUser")
  (list "mps" ".sharing.mpsConfig.defaultActiveThreadPercentage"
    `[x.?defaultActiveThreadPercentage.orValue(null)].all(v, v == null || (type(v) == int && v >= 0 && v <= 100))`
    "must be a whole number from 0 to 100")
  (list "mps" ".sharing.mpsConfig.defaultPinnedDeviceMemoryLimit"
    (printf `[x.?defaultPinnedDeviceMemoryLimit.orValue(null)].all(v, v == null || (%s))` (printf $size "v"))
    $quantity)
  (list "mps" ".sharing.mpsConfig.defaultPerDevicePinnedMemoryLimit"
    (printf `[x.?defaultPerDevicePinnedMemoryLimit.orValue(null)].all(v, v == null || (type(v) == map && v.all(k, %s)))` (printf $size "v[k]"))
    (printf "each value %s" $quantity))
  (list "mps" ".sharing.mpsConfig.multiUser"
    `[x.?multiUser.orValue(null)].all(v, v == null || type(v) == bool)`
    "must be true or false, without quotes")
}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stoker-claims
  labels: {{- include "stoker.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  # The policy applies only while Stoker manages the DeviceClass gpu.nvidia.com.
  paramKind: {apiVersion: resource.k8s.io/v1, kind: DeviceClass}
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [resourceclaims, resourceclaimtemplates]
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deviceclasses]
  matchConditions:
    - name: the-class-is-stokers
      expression: params.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'stoker'
  variables:
    - name: list
      expression: >-
        {'resourceclaims': 'spec.devices', 'resourceclaimtemplates': 'spec.spec.devices',
        'deviceclasses': 'spec'}[request.resource.resource] + '.config'
    - name: configs
      expression: >-
        [dyn(object).spec].map(s, s.?spec.orValue(s)).map(s, s.?devices.orValue(s))[0]
        .?config.orValue([]).filter(c, c.?opaque.?driver.orValue('') == 'gpu.nvidia.com')
        .map(c, c.opaque.parameters)
    {{- range list "sharing" "iommu" }}
    - name: {{ . }}
      expression: variables.configs.map(x, x.?{{ . }}.orValue(null)).filter(x, x != null)
    {{- end }}
    {{- range $name, $field := dict "slicing" "timeSlicingConfig" "mps" "mpsConfig" }}
    - name: {{ $name }}
      expression: variables.sharing.map(x, x.?{{ $field }}.orValue(null)).filter(x, x != null)
    {{- end }}
  validations:
    {{- range $rules }}
    - expression: {{ printf "variables.%s.all(x, %s)" (index . 0) (index . 2) | quote }}
      messageExpression: {{ printf "variables.list + '[].opaque.parameters%s: %s'" (index . 1) (index . 3) | quote }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stoker-claims
  labels: {{- include "stoker.labels" . | nindent 4 }}
spec:
  policyName: stoker-claims
  paramRef: {name: gpu.nvidia.com, parameterNotFoundAction: Allow}
  validationActions: [Deny]
{{- end }}
