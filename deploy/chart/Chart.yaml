apiVersion: v2
name: seedgate
description: The seedgate operator, and one Proxy
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
