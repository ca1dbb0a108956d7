tag: v1.4.2
