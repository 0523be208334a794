name: orthanc-cbir

services:
  orthanc:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        EXTRAS: ${CBIR_EXTRAS:-}
    # With no image name, Compose never looks for this one in a registry.
    environment:
      ORTHANC_PASSWORD: ${ORTHANC_PASSWORD:?choose a password for the user "orthanc"}
    ports:
      # HTTP is unencrypted, so only this machine and a reverse proxy on it may reach it.
      - 127.0.0.1:${HTTP_PORT:-8042}:8042
      - ${DICOM_PORT:-4242}:4242
    volumes:
      - archive:/var/lib/orthanc/db
      - cbir:/var/lib/orthanc/cbir
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 1m

volumes:
  archive:
  cbir:
