# From the repository's root: docker build -f deploy/Dockerfile -t pinfold .
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY cli cli
COPY compiler compiler
COPY policies policies
COPY runtime runtime
COPY schemas schemas
RUN python -m venv /opt/pinfold \
 && /opt/pinfold/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres]"

FROM python:3.13-slim
RUN useradd --uid 10001 --home-dir /var/lib/pinfold --create-home pinfold
COPY --from=build /opt/pinfold /opt/pinfold
# The state is a folder inside the volume, because Pinfold must own it to make it private.
ENV PATH=/opt/pinfold/bin:$PATH PINFOLD_HOME=/var/lib/pinfold/state
USER 10001
VOLUME /var/lib/pinfold
EXPOSE 8787
ENTRYPOINT ["pinfold"]
CMD ["--help"]
