if has_proto
  greeter = custom_target(input: 'greeter.proto', kwargs: gyre_protoc)
  greeter_server = executable('greeter-server', 'server.c', greeter, dependencies: gyre_proto_dep)
  greeter_client = executable('greeter-client', 'client.c', greeter, dependencies: gyre_proto_dep)
endif
