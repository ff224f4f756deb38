# Signs and publishes the policy after each merge, and renews the signature twice a week.
# There is no key: hosts trust this workflow's identity, which the release job prints.
# The public Sigstore log records that identity, and with it this repository's name.
name: Pinfold release

on:
  push:
    branches: [@@branch@@]
    paths: ["@@policies@@/**"]
  schedule:
    - cron: "43 4 * * 1,4"
  workflow_dispatch:

permissions: {}

concurrency:
  group: pinfold-release

env:
  ADDRESS: oci://ghcr.io/${{ github.repository }}/policy:latest # used in lower case
  IDENTITY: ${{ github.server_url }}/${{ github.workflow_ref }}
  ISSUER: https://token.actions.githubusercontent.com

jobs:
  pins:
    # Servers are other people's code, so they run in a job that can neither sign nor publish.
    name: Check the changed pins
    if: ${{ github.event_name != 'schedule' && github.ref_name == github.event.repository.default_branch }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
      packages: read # to see which commit was released last
    steps:
      - uses: @@checkout@@
        with:
          fetch-depth: 0
          persist-credentials: false
      @@install@@
      - name: Find the last release
        env:
          PINFOLD_CREDENTIAL: ${{ github.actor }}:${{ github.token }}
        run: |
          trust="$RUNNER_TEMP/trust.json"
          pinfold trust add --file "$trust" --identity "$IDENTITY" --issuer "$ISSUER" \
            --policy "$(yq -r .name @@policies@@/pinfold.yaml)"
          pinfold verify "${ADDRESS,,}" --trust "$trust" --json > "$RUNNER_TEMP/released.json" ||
            echo "There is no good release to compare with, so every pin is checked."
      # Install here what your servers need, and give them their secrets with `pinfold secret set`.
      - name: Compare with the live servers
        run: |
          released=$(yq -r .commit "$RUNNER_TEMP/released.json")
          if ! git cat-file -e "$released^{commit}" 2> /dev/null; then
            exec pinfold pin --check --policies @@policies@@
          fi
          mapfile -t pins < <(git diff --name-only --diff-filter=d "$released" HEAD -- '@@policies@@/pins/*.json')
          servers=("${pins[@]##*/}")
          if [ "${#servers[@]}" != 0 ]; then
            pinfold pin --check --policies @@policies@@ "${servers[@]%.json}"
          fi

  release:
    name: Build, sign and publish
    needs: pins
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      id-token: write # to sign
      packages: write # to publish
    steps:
      - uses: @@checkout@@
        with:
          persist-credentials: false
      @@install@@
      - name: Release
        env:
          PINFOLD_CREDENTIAL: ${{ github.actor }}:${{ github.token }}
        run: |
          bundle="$RUNNER_TEMP/bundle.pinfold"
          pinfold build --policies @@policies@@ -o "$bundle"
          pinfold sign "$bundle" --keyless
          pinfold publish "$bundle" "${ADDRESS,,}"

  renew:
    name: Sign the published bundle again
    if: ${{ github.event_name == 'schedule' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      id-token: write # to sign
      packages: write # to publish
    steps:
      - uses: @@checkout@@
        with:
          fetch-depth: 0
          persist-credentials: false
      @@install@@
      - name: Renew
        env:
          PINFOLD_CREDENTIAL: ${{ github.actor }}:${{ github.token }}
        run: |
          trust="$RUNNER_TEMP/trust.json" bundle="$RUNNER_TEMP/bundle.pinfold"
          pinfold trust add --file "$trust" --identity "$IDENTITY" --issuer "$ISSUER" \
            --policy "$(yq -r .name @@policies@@/pinfold.yaml)"
          # An older bundle that someone put back must not get a new lease.
          changed=$(git log -1 --first-parent --format=%ct -- @@policies@@)
          pinfold verify "${ADDRESS,,}" --trust "$trust" --min-serial "$changed" -o "$bundle"
          pinfold sign "$bundle" --keyless
          pinfold publish "$bundle" "${ADDRESS,,}"
