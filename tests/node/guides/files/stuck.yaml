# A secret that does not exist, an old password, and a tag without its v.
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers:
        - name: app
          image: registry.example.com/shop/api:2.0
      imagePullSecrets: [{name: regcred}]
      nodeSelector: {kubernetes.io/hostname: node1}
      terminationGracePeriodSeconds: 0
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: pay}
spec:
  selector: {matchLabels: {app: pay}}
  template:
    metadata: {labels: {app: pay}}
    spec:
      containers:
        - name: app
          image: registry.example.com/shop/pay:3.1
      imagePullSecrets: [{name: pay-registry}]
      nodeSelector: {kubernetes.io/hostname: node1}
      terminationGracePeriodSeconds: 0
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
          image: registry.example.com/shop/web:1.4.2
      imagePullSecrets: [{name: shop-registry}]
      nodeSelector: {kubernetes.io/hostname: node1}
      terminationGracePeriodSeconds: 0
