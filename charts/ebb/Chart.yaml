apiVersion: v2
name: ebb
description: Decides which pods and nodes leave when a Kubernetes cluster shrinks
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
