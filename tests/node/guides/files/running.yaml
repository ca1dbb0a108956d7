# One workload runs. The other is scaled to zero, and its tag is gone from the registry.
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: registry.example.com/shop/web:v1.4.2
      imagePullSecrets: [{name: shop-registry}]
      nodeSelector: {kubernetes.io/hostname: node1}
      terminationGracePeriodSeconds: 0
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reports}
spec:
  replicas: 0
  selector: {matchLabels: {app: reports}}
  template:
    metadata: {labels: {app: reports}}
    spec:
      containers:
        - name: app
          image: registry.example.com/shop/reports:0.9
      imagePullSecrets: [{name: shop-registry}]
      nodeSelector: {kubernetes.io/hostname: node1}
      terminationGracePeriodSeconds: 0
