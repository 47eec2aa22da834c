import { useRead } from "../../api/queries";
import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import { figures } from "./system";

export default function Summary() {
  return <Loaded query={useRead("GetSystem", {})}>{(system) => <Figures figures={figures(system)} />}</Loaded>;
}
