apiVersion: v2
name: pullprobe
description: A node agent that finds the step at which an image pull fails, and says so on the stuck pod
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [containerd, registry, diagnostics]
