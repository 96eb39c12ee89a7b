# shellcheck shell=sh
# Gives the gateway's settings to a login shell that did not come through the entrypoint, such as an editor's.
if [ -r "${AI_SANDBOX_GATEWAY-}/env" ] && [ "${AI_SANDBOX_NETWORK-}" != none ] && [ "${AI_SANDBOX_NETWORK-}" != host ]; then
  while IFS= read -r ai_sandbox_setting; do
    case $ai_sandbox_setting in
      */ca.pem) ;; # The container's own settings name a bundle that has the image's certificates too.
      *) export "${ai_sandbox_setting?}" ;;
    esac
  done <"$AI_SANDBOX_GATEWAY/env"
  unset ai_sandbox_setting
fi
