# Values for busyhold's chart.
config:
  allowInline: false # triggers may not bring addresses of their own
  connections:
    shop-redis:
      url: redis://redis.shop:6379
      username: busyhold
      passwordFile: /secrets/shop-redis/password
      namespaces: [shop]
secretMounts: [shop-redis]
