# An image with uroce and the stock RDMA tools. See docs/installation.md.
ARG BASE=docker.io/library/debian:12-slim

FROM $BASE AS build
COPY . /source
RUN /source/dev tarball && mkdir /opt/uroce && \
    tar --extract --file /source/build/uroce-*.tar.gz --directory /opt/uroce --strip-components 1

FROM $BASE
RUN apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ibverbs-utils infiniband-diags perftest rdmacm-utils && \
    rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/uroce /opt/uroce
ENV PATH=/opt/uroce/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
CMD ["uroce", "run", "--", "ibv_devinfo"]
