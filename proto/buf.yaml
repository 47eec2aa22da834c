version: v2
lint:
  use: [STANDARD]
  except:
    # An RPC returns the resource itself (Run, Approval), so that its HTTP body needs no wrapper.
    - RPC_RESPONSE_STANDARD_NAME
    - RPC_REQUEST_RESPONSE_UNIQUE
