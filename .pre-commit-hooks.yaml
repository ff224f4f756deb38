# Both always run, because pre-commit does not count a deleted file as a change.
- id: pinfold-lint
  name: pinfold lint
  description: Check the policy against the pinned tools. Starts no server.
  entry: pinfold lint
  language: python
  pass_filenames: false
  always_run: true
- id: pinfold-test
  name: pinfold test
  description: Run the policy's tests. Starts no server.
  entry: pinfold test
  language: python
  pass_filenames: false
  always_run: true
