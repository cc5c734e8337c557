FROM python:3.12-slim

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source && rm -r /source

RUN useradd --create-home shelfwise
USER shelfwise
WORKDIR /home/shelfwise
# Compiles the numba kernels into this user's cache, so that a worker starts quickly.
RUN python -c "import shelfwise.streams.engine"

EXPOSE 8080
HEALTHCHECK --interval=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/readyz')"]
ENTRYPOINT ["shelfwise"]
