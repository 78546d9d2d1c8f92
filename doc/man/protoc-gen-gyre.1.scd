protoc-gen-gyre(1)

# NAME

protoc-gen-gyre - write C messages and Gyre stubs from a .proto file

# SYNOPSIS

*protoc --gyre_out=*_folder_ _name_*.proto*

# DESCRIPTION

*protoc-gen-gyre* is a plugin that *protoc*(1) finds on the PATH and runs. The plugin writes
_name_*.gyre.h* and _name_*.gyre.c* into _folder_. These files hold the messages as protobuf-c
structs, and the functions that call and serve each method. The plugin takes no options.

A file that imports *gyre/options.proto* also needs *-I* with the folder that
*pkg-config --variable=proto_path gyre-proto* prints.

# EXAMPLE

```
protoc --gyre_out=. greeter.proto
cc server.c greeter.gyre.c $(pkg-config --cflags --libs gyre-proto) -o server
```

# SEE ALSO

*protoc*(1), *gyre-call*(1), and doc/services.md in Gyre's manual
