hello_server = executable('hello-server', 'server.c', dependencies: gyre_dep)
hello_client = executable('hello-client', 'client.c', dependencies: gyre_dep)
