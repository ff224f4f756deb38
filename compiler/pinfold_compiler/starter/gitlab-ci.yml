# Include this file from .gitlab-ci.yml.
.pinfold:
  image: python:3.13
  variables:
    PINFOLD_SOURCE: @@source@@
  before_script:
    - pip install --quiet "${PINFOLD_SOURCE:?Set PINFOLD_SOURCE to a git URL or a wheel of Pinfold}"

# Starts no server and reads no secret. Widening is for the code owners to approve, so it does
# not fail the job. The merge request links to the diff.
pinfold-check:
  extends: .pinfold
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - pinfold lint --policies @@policies@@
    - base="${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
    - git fetch --depth 1 origin "$base"
    - pinfold diff "$base" --policies @@policies@@ > access-changes.txt
    - pinfold test --policies @@policies@@ --junit pinfold-tests.xml
  artifacts:
    when: always
    expose_as: Access changes
    paths: [access-changes.txt]
    reports:
      junit: pinfold-tests.xml

# Add a pipeline schedule for the two jobs below. Servers are other people's code, so the job
# that starts them has no token that can push.
pinfold-pin:
  extends: .pinfold
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    # Install here what your servers need, and give them their secrets with `pinfold secret set`.
    - pinfold pin --policies @@policies@@ || status=$?
    - mkdir -p live-pins @@policies@@/pins && cp -R @@policies@@/pins/. live-pins
    - exit "${status:-0}"
  artifacts:
    when: always
    expire_in: 1 day
    paths: [live-pins/]

# PINFOLD_PUSH_TOKEN is an access token with write_repository, in a masked variable whose scope
# is the environment pinfold-drift.
pinfold-propose:
  image: python:3.13
  needs: [pinfold-pin]
  environment:
    name: pinfold-drift
    action: prepare
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
      when: always
  script:
    - |
      for pin in @@policies@@/pins/*.json; do
        if [ -f "live-pins/${pin##*/}" ]; then cp "live-pins/${pin##*/}" "$pin"; fi
      done
      if git diff --quiet; then exit 0; fi
      remote="https://pinfold:$PINFOLD_PUSH_TOKEN@$CI_SERVER_FQDN/$CI_PROJECT_PATH.git"
      branch="pinfold/drift-$(git diff | git hash-object --stdin | cut -c 1-12)"
      if git ls-remote --exit-code "$remote" "refs/heads/$branch"; then exit 0; fi
      git -c user.name=Pinfold -c "user.email=pinfold@$CI_SERVER_HOST" \
        commit --all --message 'Pin the servers that have drifted'
      git push -o merge_request.create -o merge_request.remove_source_branch "$remote" "HEAD:refs/heads/$branch"
