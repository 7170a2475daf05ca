{{- /* RBAC cannot restrict an agent to the objects of its own node. */}}
{{- if include "stoker.confinesAgents" . }}
{{- $user := printf "system:serviceaccount:%s:%s" (include "stoker.namespace" .) .Values.agent.serviceAccount.name }}
{{- $drivers := (.Files.Get "files/names.yaml" | fromYaml).draDrivers }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stoker-agent
  labels: {{- include "stoker.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [stoker.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: ["*/*"]
      - apiGroups: [resource.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [resourceslices]
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    - name: is-an-agent
      expression: {{ printf "request.userInfo.username == '%s'" $user | quote }}
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: slice
      expression: request.resource.resource == 'resourceslices'
    - name: isNode
      expression: request.resource.resource == 'nodes'
  validations:
    - expression: variables.node != ''
      reason: Forbidden
      message: this token names no node, and an agent may write only with the token of its pod
    - expression: >-
        variables.node == '' || variables.slice || variables.isNode || (request.?name.orValue('') == variables.node
        && (request.resource.resource == 'computedomainmembers'
        || (request.resource.resource == 'gpunodes' && request.?subResource.orValue('') == 'status')))
      reason: Forbidden
      messageExpression: >-
        'the agent on ' + variables.node + ' may write only the status of its own GPUNode, and its own ComputeDomainMember'
    - expression: >-
        variables.node == '' || !variables.slice || [object, oldObject].all(slice, slice == null
        || (slice.spec.?nodeName.orValue('') == variables.node
        && slice.spec.pool.name == variables.node && slice.spec.driver in {{ toJson $drivers }}))
      reason: Forbidden
      messageExpression: >-
        'the agent on ' + variables.node + ' may write only its own ResourceSlices'
    - expression: >-
        variables.node == '' || !variables.isNode || (request.name == variables.node
        && [dyn(object), dyn(oldObject)].all(node,
        node.metadata.all(key, key == 'managedFields'
        || dyn(object).metadata[?key] == dyn(oldObject).metadata[?key])
        && node.spec.all(key, key == 'taints' || dyn(object).spec[?key] == dyn(oldObject).spec[?key]))
        && dyn(object).spec.?taints.orValue([]) == dyn(oldObject).spec.?taints.orValue([])
        .filter(taint, taint.key != 'stoker.dev/devices-changing'))
      reason: Forbidden
      messageExpression: >-
        'the agent on ' + variables.node + ' may only remove the taint stoker.dev/devices-changing from its own Node'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stoker-agent
  labels: {{- include "stoker.labels" . | nindent 4 }}
spec:
  policyName: stoker-agent
  validationActions: [Deny]
{{- end }}
