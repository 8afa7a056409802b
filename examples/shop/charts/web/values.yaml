replicas: 2
image: nginx:1.29
nodeSelector: {}
