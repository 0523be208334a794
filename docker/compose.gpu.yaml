# Laid over compose.yaml. Needs NVIDIA's driver and container toolkit on the host.
services:
  orthanc:
    build:
      args:
        EXTRAS: ${CBIR_EXTRAS:-dinov2},gpu
        TORCH_INDEX_URL: ""
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
