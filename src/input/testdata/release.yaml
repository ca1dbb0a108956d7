Pulled: charts.test/shop:1.4.0
Digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
WARNING: Kubernetes configuration file is group-readable. Location: /home/ops/.kube/config
---
# Source: shop/templates/disabled.yaml
---
# Source: shop/templates/settings.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  image: reg.test/setting:1
  8080: .inf
  pod.yaml: |
    containers:
      - image: reg.test/embedded:2
---
# Source: shop/templates/web.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  labels: {app: web, app: shop}
spec:
  template:
    spec:
      initContainers:
        - &base
          name: wait
          image: busybox:1.36
      containers:
        - name: web
          image: "reg.test/shop/web:1.4"
          <<: *base
        - <<: *base
          name: log
      volumes:
        - name: model
          image: {reference: reg.test/shop/model:7}
        - name: ceph
          rbd: {image: not-an-image}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
  annotations: {helm.sh/hook: pre-install}
spec:
  jobTemplate:
    spec:
      template:
        spec:
          containers:
            - {name: report, image: docker.io/library/busybox:1.36}
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: debug, namespace: shop}
    spec:
      ephemeralContainers: [{name: shell, image: reg.test/tools:2}]
    status:
      containers: [{image: reg.test/not-an-image:3}]
  - apiVersion: example.test/v1
    kind: Pipeline
    metadata: {generateName: train-}
    spec:
      image: reg.test/operand:4
      workers:
        - podTemplate:
            spec:
              containers: [{image: reg.test/train:3}]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: no-latest}
spec:
  rules:
    - validate:
        pattern:
          spec:
            containers: [{image: "!*:latest"}]
