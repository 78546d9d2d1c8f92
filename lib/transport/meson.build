transport_sources = files('address.c', 'check.c', 'conduit.c', 'link.c', 'verdict.c',
  'secure/certificate.c', 'secure/credentials.c', 'secure/gcm.c', 'secure/seal.c',
  'secure/secret_file.c', 'secure/securing.c', 'secure/tls.c')
transport_real_sources = files('egress.c', 'lookup.c', 'registry.c',
  'rdma/cm.c', 'rdma/conduit_cm.c', 'rdma/conduit_qp.c',
  'rdma/cq.c', 'rdma/device.c', 'rdma/domain.c', 'rdma/explain.c', 'rdma/host.c',
  'rdma/link.c', 'rdma/listen.c', 'rdma/poll.c', 'rdma/receive_queue.c', 'rdma/remote.c',
  'rdma/resolve.c', 'rdma/send.c',
  'shm/bulk.c', 'shm/link.c', 'shm/read.c', 'shm/ring.c',
  'socket/accept.c', 'socket/connect.c', 'socket/newcomer.c', 'socket/socket.c',
  'tcp/input.c', 'tcp/link.c', 'tcp/output.c')
