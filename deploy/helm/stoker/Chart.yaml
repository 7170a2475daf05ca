apiVersion: v2
name: stoker
description: Runs a cluster's whole GPU stack from one ClusterPolicy
type: application
version: 0.1.0
appVersion: 0.1.0
# Older kubelets drop a device plugin's CDI devices.
kubeVersion: ">=1.29.0-0"
keywords: [gpu, nvidia, cuda, device-plugin, cdi]
