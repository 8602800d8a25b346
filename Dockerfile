# The image holds what the Linux archive does, and runs as an unprivileged user.
FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN make dist PLATFORMS=linux-$TARGETARCH && mkdir /out /state && tar -xzf dist/*.tar.gz --strip-components=1 -C /out

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/onceward /usr/local/bin/
COPY --from=build /out/LICENSE /out/NOTICES /usr/share/doc/onceward/
COPY --from=build --chown=65532:65532 /state /var/lib/onceward
# For a SQLite file.
VOLUME /var/lib/onceward
# Every command reads onceward.toml from here.
WORKDIR /etc/onceward
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/onceward"]
CMD ["serve"]
