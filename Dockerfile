# The last stage, and so the default, is the server. `--target demo` adds what `berth demo` needs.
FROM python:3.12-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY app app
RUN python -m venv /opt/berth \
    && /opt/berth/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM build AS build-demo
RUN /opt/berth/bin/pip install --no-cache-dir --constraint constraints.txt '.[demo]'

FROM python:3.12-slim AS base
RUN useradd --uid 65532 --create-home berth \
    && install --directory --owner berth /home/berth/.cache
ENV PATH=/opt/berth/bin:$PATH PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# A number, so that kubelet can verify runAsNonRoot.
USER 65532
ENTRYPOINT ["berth"]

FROM base AS demo
COPY --from=build-demo /opt/berth /opt/berth
CMD ["demo"]

FROM base AS server
COPY --from=build /opt/berth /opt/berth
CMD ["serve"]
