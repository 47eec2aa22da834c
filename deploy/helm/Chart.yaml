apiVersion: v2
name: terret
description: A self-hosted agent harness
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
