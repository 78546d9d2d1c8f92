# The sealing code alone, once with each library that can do its arithmetic.
sealers = ipsec_mb_dep.found() ? {'openssl': 0, 'ipsec-mb': 1} : {'openssl': 0}
foreach name, uses_ipsec_mb : sealers
  test('seal-' + name,
    executable('vectors-' + name, 'vectors.c', '../../lib/transport/secure/gcm.c',
      '../../lib/transport/secure/seal.c', c_args: '-DHAVE_IPSEC_MB=@0@'.format(uses_ipsec_mb),
      dependencies: [fixture_dep, internals_dep, openssl_dep, ipsec_mb_dep, isal_dep],
      export_dynamic: true),
    suite: 'host')
endforeach
