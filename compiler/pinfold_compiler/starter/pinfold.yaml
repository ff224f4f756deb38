# Every YAML file in this folder is part of the policy. What nothing grants is denied.
version: 1
name: @@name@@
