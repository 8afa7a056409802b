apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Secret
metadata: {name: database, namespace: shop}
stringData:
  url: "postgres://shop:${secretsmanager:shop/database#password}@db.internal/shop"
