package main

import "strings"

// The lines that the router takes and ignores, by the innermost block that they may stand in. nginx obeys them, so a
// line that changes an outcome shows. One that starts with `!` is unknown to this build of nginx, or needs what the
// tests lack.
var tuningLines = map[string]string{
	"main": `env TZ; !load_module modules/absent.so; lock_file nginx.lock; pcre_jit on; thread_pool own threads=1
		timer_resolution 100ms; worker_cpu_affinity auto; worker_priority 0; worker_processes 1; worker_rlimit_core 0
		worker_rlimit_nofile 1024; worker_shutdown_timeout 1s; working_directory .`,
	"events": `accept_mutex off; accept_mutex_delay 100ms; multi_accept on; use epoll; !worker_aio_requests 32
		worker_connections 256`,
	"upstream": `keepalive 4; zone pool 64k`,
	"http": `map_hash_bucket_size 128; map_hash_max_size 4096; server_names_hash_bucket_size 128
		server_names_hash_max_size 1024; variables_hash_bucket_size 128; variables_hash_max_size 2048
		http2_recv_buffer_size 128k; proxy_cache_path cache keys_zone=cache:64k`,
	"server": `client_header_timeout 9s; http2 on; http2_body_preread_size 32k; http2_max_concurrent_streams 16
		http2_max_field_size 8k; http2_max_header_size 16k; http2_max_requests 100; ignore_invalid_headers off
		client_header_buffer_size 2k; connection_pool_size 512; large_client_header_buffers 4 16k; request_pool_size 8k
		merge_slashes on; !ssl off; ssl_reject_handshake off; ssl_buffer_size 4k; ssl_ciphers HIGH; !ssl_dhparam absent.pem
		ssl_early_data off; ssl_ecdh_curve auto; ssl_prefer_server_ciphers on; ssl_session_cache none
		!ssl_session_ticket_key absent.key; ssl_session_tickets off; ssl_session_timeout 1m; ssl_stapling off
		ssl_stapling_verify off`,
	"location": `chunked_transfer_encoding off; http2_chunk_size 4k; keepalive_disable none; keepalive_requests 7
		keepalive_time 1m; keepalive_timeout 0; lingering_close off; lingering_time 9s; lingering_timeout 1s
		reset_timedout_connection on; send_lowat 0; send_timeout 9s; tcp_nodelay on; tcp_nopush on; absolute_redirect off
		msie_padding off; port_in_redirect off; server_tokens off; client_body_buffer_size 16k
		client_body_in_single_buffer on; grpc_buffer_size 8k; output_buffers 2 16k; postpone_output 0; proxy_buffer_size 4k
		proxy_buffering off; proxy_buffers 16 4k; proxy_busy_buffers_size 8k; proxy_max_temp_file_size 0
		proxy_request_buffering off; proxy_temp_file_write_size 16k; subrequest_output_buffer_size 8k
		proxy_headers_hash_bucket_size 128; proxy_headers_hash_max_size 1024; types_hash_bucket_size 128
		types_hash_max_size 2048; aio off; directio 4m; open_file_cache max=16; open_file_cache_errors on
		open_file_cache_min_uses 1; open_file_cache_valid 9s; read_ahead 0; sendfile on; sendfile_max_chunk 1m
		grpc_next_upstream_timeout 9s; grpc_next_upstream_tries 2; grpc_socket_keepalive on
		proxy_next_upstream_timeout 9s; proxy_next_upstream_tries 2; proxy_socket_keepalive on; resolver_timeout 9s
		gzip_buffers 8 4k; gzip_comp_level 5; gzip_disable msie6; gzip_hash 64k; gzip_http_version 1.0; gzip_no_buffer off
		gzip_proxied any; gzip_vary on; gzip_window 16k; grpc_ssl_ciphers HIGH; grpc_ssl_session_reuse off
		grpc_ssl_verify_depth 2; proxy_ssl_ciphers HIGH; proxy_ssl_session_reuse off; proxy_ssl_verify_depth 2
		limit_conn_log_level warn; limit_req_log_level warn; log_not_found off; log_subrequest on; open_log_file_cache off
		rewrite_log on; uninitialized_variable_warn off; auth_basic off; autoindex off; disable_symlinks off; etag on
		gunzip off; limit_conn_dry_run off; limit_rate 0; limit_req_dry_run off; mirror off; override_charset off
		proxy_cache off; proxy_ignore_client_abort off; proxy_store off; recursive_error_pages off; satisfy all
		server_name_in_redirect off; ssi off; auth_basic_user_file absent; autoindex_localtime on; fastcgi_read_timeout 9s
		gunzip_buffers 8 4k; limit_rate_after 1m; memcached_read_timeout 9s; mirror_request_body off
		proxy_cache_valid 200 1m; proxy_cache_bypass $http_x_key; proxy_no_cache $http_x_key; proxy_store_access user:rw
		scgi_read_timeout 9s; ssi_silent_errors on; sub_filter_once off; uwsgi_read_timeout 9s`,
}

// tuning gives a few such lines for a block, no two of one name.
func (f *file) tuning(place string) []*node {
	var lines []*node
	percent := map[string]int{"main": 10, "events": 15, "upstream": 15, "http": 6, "server": 3, "location": 1}[place]
	for _, text := range strings.FieldsFunc(tuningLines[place], func(it rune) bool { return it == ';' || it == '\n' }) {
		if f.chance(percent) {
			text, isRouterOnly := strings.CutPrefix(strings.TrimSpace(text), "!")
			lines = append(lines, &node{text: text, isRouterOnly: isRouterOnly})
		}
	}
	return lines
}

// processSettings keeps nginx in one process, which says when it is ready.
func processSettings() []*node {
	return []*node{
		needed("daemon off"), needed("master_process off"), needed("user root root"), needed("pid nginx.pid"),
		needed("error_log stderr notice"),
	}
}

func temporaryPaths() []*node {
	var lines []*node
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "scgi", "uwsgi"} {
		lines = append(lines, needed(kind+"_temp_path", "temp"))
	}
	return lines
}
