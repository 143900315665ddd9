//! The directives that are accepted and have no effect. None of them decides who gets in, or where a request goes.

/// They tune nginx's own process, sockets, buffers and tables, or ask for what the router always does.
#[rustfmt::skip]
pub const TUNING: &[&str] = &[
    // The process.
    "daemon", "env", "load_module", "lock_file", "master_process", "pcre_jit", "pid", "thread_pool", "timer_resolution",
    "user", "worker_cpu_affinity", "worker_priority", "worker_processes", "worker_rlimit_core", "worker_rlimit_nofile",
    "worker_shutdown_timeout", "working_directory",
    // Events.
    "accept_mutex", "accept_mutex_delay", "multi_accept", "use", "worker_aio_requests", "worker_connections",
    // Connections from clients.
    "chunked_transfer_encoding", "client_header_timeout", "http2", "http2_body_preread_size", "http2_chunk_size",
    "http2_max_concurrent_streams", "http2_max_field_size", "http2_max_header_size", "http2_max_requests",
    "http2_recv_buffer_size", "keepalive_disable", "keepalive_requests", "keepalive_time",
    "keepalive_timeout", "lingering_close", "lingering_time", "lingering_timeout", "reset_timedout_connection",
    "send_lowat", "send_timeout", "tcp_nodelay", "tcp_nopush",
    // nginx's own replies.
    "absolute_redirect", "msie_padding", "port_in_redirect", "server_tokens",
    // Buffers and temporary files.
    "client_body_buffer_size", "client_body_in_single_buffer", "client_body_temp_path", "client_header_buffer_size",
    "connection_pool_size", "fastcgi_temp_path", "grpc_buffer_size", "large_client_header_buffers", "output_buffers",
    "postpone_output", "proxy_buffer_size", "proxy_buffering", "proxy_buffers", "proxy_busy_buffers_size",
    "proxy_max_temp_file_size", "proxy_request_buffering", "proxy_temp_file_write_size", "proxy_temp_path",
    "request_pool_size", "scgi_temp_path", "subrequest_output_buffer_size", "uwsgi_temp_path",
    // Hash tables.
    "map_hash_bucket_size", "map_hash_max_size", "proxy_headers_hash_bucket_size", "proxy_headers_hash_max_size",
    "server_names_hash_bucket_size", "server_names_hash_max_size", "types_hash_bucket_size", "types_hash_max_size",
    "variables_hash_bucket_size", "variables_hash_max_size",
    // Reading files.
    "aio", "directio", "open_file_cache", "open_file_cache_errors", "open_file_cache_min_uses", "open_file_cache_valid",
    "read_ahead", "sendfile", "sendfile_max_chunk",
    // Connections to upstreams.
    "grpc_next_upstream_timeout", "grpc_next_upstream_tries", "grpc_socket_keepalive", "keepalive", "least_conn",
    "proxy_next_upstream_timeout", "proxy_next_upstream_tries", "proxy_socket_keepalive",
    "random", "resolver_timeout", "zone",
    // The compressor.
    "gzip_buffers", "gzip_comp_level", "gzip_disable", "gzip_hash", "gzip_http_version", "gzip_no_buffer",
    "gzip_proxied", "gzip_vary", "gzip_window",
    // TLS, where the router has only safe choices.
    "grpc_ssl_ciphers", "grpc_ssl_session_reuse", "grpc_ssl_verify_depth",
    "proxy_ssl_ciphers", "proxy_ssl_session_reuse",
    "proxy_ssl_verify_depth", "ssl_buffer_size", "ssl_ciphers", "ssl_dhparam", "ssl_early_data", "ssl_ecdh_curve",
    "ssl_prefer_server_ciphers", "ssl_session_cache", "ssl_session_ticket_key", "ssl_session_tickets",
    "ssl_session_timeout", "ssl_stapling", "ssl_stapling_verify",
    // nginx's error log.
    "limit_conn_log_level", "limit_req_log_level", "log_not_found", "log_subrequest", "open_log_file_cache",
    "rewrite_log", "uninitialized_variable_warn",
];

/// How the names of a module's settings start, each with the directive without which the module does nothing.
pub const MODULES: &[(&str, &str)] = &[
    ("auth_basic_", "auth_basic"),
    ("autoindex_", "autoindex"),
    ("fastcgi_", "fastcgi_pass"),
    ("grpc_", "grpc_pass"),
    ("gunzip_", "gunzip"),
    ("limit_rate_", "limit_rate"),
    ("memcached_", "memcached_pass"),
    ("mirror_", "mirror"),
    ("proxy_", "proxy_pass"),
    ("proxy_cache_", "proxy_cache"),
    ("proxy_no_cache", "proxy_cache"),
    ("proxy_store_", "proxy_store"),
    ("scgi_", "scgi_pass"),
    ("ssi_", "ssi"),
    ("sub_filter_", "sub_filter"),
    ("uwsgi_", "uwsgi_pass"),
];

/// Features that the router lacks, each with the one argument that switches it off.
pub const SWITCHED_OFF: &[(&str, &str)] = &[
    ("auth_basic", "off"),
    ("autoindex", "off"),
    ("disable_symlinks", "off"),
    ("etag", "on"),
    ("gunzip", "off"),
    ("limit_conn_dry_run", "off"),
    ("limit_rate", "0"),
    ("limit_req_dry_run", "off"),
    ("merge_slashes", "on"),
    ("mirror", "off"),
    ("override_charset", "off"),
    ("proxy_cache", "off"),
    ("proxy_ignore_client_abort", "off"),
    ("proxy_store", "off"),
    ("recursive_error_pages", "off"),
    ("satisfy", "all"),
    ("server_name_in_redirect", "off"),
    ("ssi", "off"),
    ("ssl", "off"),
    ("ssl_reject_handshake", "off"),
];
