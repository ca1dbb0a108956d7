apiVersion: apps/v1
kind: Deployment
metadata:
  name: operator
  annotations: {previous: reg.test/operator:0.9}
spec:
  template:
    spec:
      nodeSelector: {pool: corp.test/pool:1.0}
      containers:
        - name: operator
          # Its own image is in a variable too.
          image: reg.test/operator:1.0
          args:
            - --reloader=reg.test/reloader:1.0
            - -shell-image
            - reg.test/shell:nano
          env:
            - {name: DATABASE, value: "db.corp.test:5432/shop"}
            - {name: DB_REPLICA, value: "db.corp.test:15432/shop:v2"}
            - {name: OWN_IMAGE, value: "reg.test/operator:1.0"}
            - name: BROKERS
              value: |
                4.1=reg.test/broker:4.1
                4.2=reg.test/broker:4.2
---
apiVersion: v1
kind: ConfigMap
metadata: {name: defaults}
data:
  sidecar: reg.test/sidecar:1.0
  _example: |
    sidecar: reg.test/example:1.0
---
apiVersion: example.test/v1
kind: Store
metadata: {name: main}
spec:
  image: reg.test/store:3
  steps:
    - image: $(params.builder)
    - image: busybox
    - image: reg.test/step:2
  build: {output: {image: reg.test/built:1.0}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec: {image: {default: reg.test/default:1.0}}
---
apiVersion: v1
kind: Secret
metadata: {name: settings}
stringData: {image: reg.test/secret:1.0}
