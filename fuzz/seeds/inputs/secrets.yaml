kind: Secret
metadata: {name: own}
type: kubernetes.io/dockerconfigjson
data: {.dockerconfigjson: eyJhdXRocyI6eyJhLnRlc3QiOnsiYXV0aCI6ImRUcHcifX19}
---
kind: Secret
metadata: {name: old}
type: kubernetes.io/dockercfg
stringData: {.dockercfg: '{"a.test": {"auth": "dTpx"}}'}
---
kind: ServiceAccount
metadata: {name: ci}
imagePullSecrets: [{name: own}, {name: absent}]
---
kind: Pod
spec: {serviceAccountName: ci, containers: [{image: a.test/app}]}
---
kind: Pod
spec: {imagePullSecrets: [{name: old}], containers: [{image: a.test/app}]}
