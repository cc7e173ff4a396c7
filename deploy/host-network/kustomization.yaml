apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - seedgate.yaml
# Name the image that you have built from the Dockerfile and pushed:
# images:
#   - name: seedgate
#     newName: registry.example.com/seedgate
