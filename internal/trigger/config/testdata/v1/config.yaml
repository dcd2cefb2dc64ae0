# A config file of version 1. It has to load, with this meaning, for ever.
version: 1
allowInline: false
connections:
  shop-redis:
    url: rediss://redis.shop:6380/2
    username: busyhold
    passwordFile: secrets/password
    brokerInsecure: true
    keyPrefix: shop
    timeout: 2s
    namespaces: [shop, shop-staging]
  sentinel:
    addresses:
      - sentinel-1.data:26379
      - sentinel-0.data:26379
    databaseIndex: 1
    sentinelMaster: jobs
    sentinelPassword: 007
    namespaces: ["*"]
  rabbit:
    urlFile: secrets/url
    managementUrl: http://rabbit:8080/ops
    namespaces:
      - billing
