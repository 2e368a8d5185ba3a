# The server, from a folder that `make dist` wrote on Linux:
#
#   docker build --file packaging/Dockerfile --tag railmask target/dist/railmask-VERSION-x86_64-unknown-linux-gnu
FROM debian:12-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home railmask && install --directory --owner railmask /home/railmask/.cache
COPY . /opt/railmask
ENV PATH=/opt/railmask:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER railmask
VOLUME /home/railmask/.cache
EXPOSE 7245
ENTRYPOINT ["railmask"]
# On this address the server needs RAILMASK_API_KEY, and says so.
CMD ["serve", "--host", "0.0.0.0"]
