# Publishes the traces profile's viewer, which has no sign-in. See docs/deployment.md.
services:
  jaeger:
    ports: ["127.0.0.1:16686:16686"]
