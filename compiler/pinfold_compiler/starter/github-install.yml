      - name: Install Pinfold
        env:
          PINFOLD_SOURCE: @@source@@
        run: pipx install "${PINFOLD_SOURCE:?Set the variable PINFOLD_SOURCE to a git URL of Pinfold}"
