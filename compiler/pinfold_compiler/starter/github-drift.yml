# Pins every server again each day, and opens a pull request if one has drifted.
# Servers are other people's code, so they run in a job that cannot write to the repository.
# Needs "Allow GitHub Actions to create and approve pull requests" in the repository's settings.
name: Pinfold drift

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: pinfold-drift

jobs:
  pin:
    name: Pin the live servers
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: @@checkout@@
        with:
          persist-credentials: false
      @@install@@
      # Install here what your servers need, and give them their secrets with `pinfold secret set`.
      - name: Pin
        run: pinfold pin --policies @@policies@@
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        if: ${{ !cancelled() }} # a server that is down does not hide the others' drift
        with:
          name: pins
          path: @@policies@@/pins/*.json
          retention-days: 1

  propose:
    name: Open a pull request
    needs: pin
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write # to push the branch
      pull-requests: write # to open the pull request
    steps:
      - uses: @@checkout@@
        with:
          persist-credentials: false
      @@install@@
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          pattern: pins
          merge-multiple: true
          path: ${{ runner.temp }}/pins
      - name: Propose the changed pins
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: pinfold/drift
        run: |
          for pin in @@policies@@/pins/*.json; do
            if [ -f "$RUNNER_TEMP/pins/${pin##*/}" ]; then cp "$RUNNER_TEMP/pins/${pin##*/}" "$pin"; fi
          done
          mapfile -t drifted < <(git diff --name-only)
          if [ "${#drifted[@]}" = 0 ]; then exit 0; fi
          body="$RUNNER_TEMP/body.md"
          pinfold diff HEAD --policies @@policies@@ --format markdown > "$body" ||
            echo 'The policy does not compile with these pins. Run "pinfold lint" on this branch.' > "$body"
          printf '\nIf no checks have started, close this pull request and reopen it.\n' >> "$body"
          gh auth setup-git
          open=$(gh pr list --head "$BRANCH" --json number,isCrossRepository --jq '.[] | select(.isCrossRepository | not) | .number')
          if [ -n "$open" ]; then
            # Build on the open pull request, which may hold people's own commits.
            git fetch --depth 1 origin "$BRANCH"
            git reset --quiet FETCH_HEAD
          fi
          git add -- "${drifted[@]}"
          if git diff --cached --quiet; then exit 0; fi
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --message 'Pin the servers that have drifted'
          git push --force origin "HEAD:refs/heads/$BRANCH"
          if [ -n "$open" ]; then
            gh pr edit "$open" --body-file "$body"
          else
            gh pr create --head "$BRANCH" --title 'Pin the servers that have drifted' --body-file "$body"
          fi
