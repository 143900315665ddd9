apiVersion: v1
kind: Config
current-context: sealed
contexts:
  - name: sealed
    context: {cluster: sealed, user: tests}
clusters:
  - name: sealed
    cluster: {server: "https://NODE:6443", certificate-authority: certificate.pem}
users:
  - name: tests
    user: {token: "TOKEN"}
