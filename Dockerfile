ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS build
# What `ebb run` and `ebb cleanup` import. tests/project/test_image.py checks both lists.
ARG LIBRARIES="aiohttp aiohttp-socks aiolimiter charset-normalizer cryptography msgspec numpy prometheus-client pyyaml rich typer"
ARG LEFT_OUT="ebb/sandbox ebb/simulation ebb/cli/html ebb/inputs/files/history ebb/inputs/files/scenarios"
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv --without-pip /opt/ebb \
    && python -m pip --python /opt/ebb install --no-cache-dir --constraint constraints.txt $LIBRARIES \
    && python -m pip --python /opt/ebb install --no-cache-dir --no-deps . \
    && cd /opt/ebb/lib/python3*/site-packages \
    && rm -r $LEFT_OUT \
    && find numpy -name tests -prune -exec rm -r {} +

FROM ${PYTHON_IMAGE}
RUN python -m pip uninstall --yes pip setuptools wheel
COPY --from=build /opt/ebb /opt/ebb
ENV PATH=/opt/ebb/bin:$PATH PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
ENTRYPOINT ["ebb"]
CMD ["run"]
