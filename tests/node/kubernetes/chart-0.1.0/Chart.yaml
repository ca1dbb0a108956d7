apiVersion: v2
name: pullprobe
description: The first chart's values, which `helm upgrade --reuse-values` keeps. It has no objects
version: 0.1.0
