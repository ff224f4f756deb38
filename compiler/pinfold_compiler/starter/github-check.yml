# Checks a pull request's policy and posts who gains or loses what.
# It starts no server and reads no secret. Widening is for the code owners to approve, so it
# does not fail the check.
name: Pinfold check

on:
  pull_request:

permissions: {}

concurrency:
  group: pinfold-check-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  check:
    name: Lint, test and diff
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      pull-requests: write # to post the diff
    steps:
      - uses: @@checkout@@
        with:
          fetch-depth: 2 # the merge commit, whose first parent is the base
          persist-credentials: false
      @@install@@
      - name: Lint
        run: pinfold lint --policies @@policies@@ --format github
      - name: Test
        if: ${{ !cancelled() }}
        run: pinfold test --policies @@policies@@
      - name: Diff
        if: ${{ !cancelled() }}
        run: |
          echo '<!-- pinfold diff -->' > "$RUNNER_TEMP/diff.md"
          status=0
          pinfold diff HEAD^1 --policies @@policies@@ --format markdown >> "$RUNNER_TEMP/diff.md" || status=$?
          if [ "$status" != 0 ]; then
            echo '## The access changes are unknown: see the log of this check.' >> "$RUNNER_TEMP/diff.md"
          fi
          cat "$RUNNER_TEMP/diff.md" >> "$GITHUB_STEP_SUMMARY"
          exit "$status"
      - name: Post the diff
        # The token of a fork's pull request cannot comment. Its diff is in the job's summary.
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- pinfold diff -->"))) | .id'
          id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field "body=@$RUNNER_TEMP/diff.md"
          elif ! grep -qx '## No change in access.' "$RUNNER_TEMP/diff.md"; then
            gh api --silent "$issues/$NUMBER/comments" --field "body=@$RUNNER_TEMP/diff.md"
          fi
