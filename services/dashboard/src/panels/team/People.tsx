import { useRead } from "../../api/queries";
import { Loaded } from "../../ui/States";

export function People() {
  return <Loaded query={useRead("GetIdentity", {})}>{({ user }) => <p>{user}</p>}</Loaded>;
}
