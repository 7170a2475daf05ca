# Applies an overlay's `images` to the environment variable with the agents' image too.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
