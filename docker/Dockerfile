# Build from the project's root: docker build -f docker/Dockerfile .
FROM orthancteam/orthanc:26.8.1 AS base

FROM base AS build
# The project's extras, with commas between them. dinov2 and gpu bring PyTorch.
ARG EXTRAS=""
# Empty for PyPI's torch, which is the CUDA build.
ARG TORCH_INDEX_URL=https://download.pytorch.org/whl/cpu
COPY . /source
RUN /source/docker/install

FROM base
COPY --from=build /opt/orthanc-cbir /opt/orthanc-cbir
# One file, since the base image merges those in /etc/orthanc in no fixed order. Our environment
# stays off PATH, since the base image's entry point needs the system's python3.
RUN cp /opt/orthanc-cbir/orthanc.json /etc/orthanc/orthanc.json \
    && ln -s /opt/orthanc-cbir/bin/orthanc-cbir /usr/local/bin/ \
    && install -d -o orthanc -g orthanc -m 700 /var/lib/orthanc/db /var/lib/orthanc/cbir
ENV DICOM_WEB_PLUGIN_ENABLED=true OHIF_PLUGIN_ENABLED=true
# The base image's user `orthanc`, by number so that Kubernetes can tell that it is not root.
USER 999:999
VOLUME ["/var/lib/orthanc/db", "/var/lib/orthanc/cbir"]
EXPOSE 4242 8042
HEALTHCHECK --interval=30s --timeout=15s --start-period=120s \
    CMD ["python3", "/opt/orthanc-cbir/healthcheck.py", "/tmp/orthanc.json"]
