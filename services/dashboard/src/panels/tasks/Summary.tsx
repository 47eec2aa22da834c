import { useRead } from "../../api/queries";
import { count } from "../../ui/format";
import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import { laneOf } from "./task";

export default function Summary() {
  return (
    <Loaded query={useRead("ListTasks", { unfinished: true, limit: 500 })}>
      {({ tasks, next_cursor }) => {
        const within = (lane: string) =>
          count(tasks.filter((task) => laneOf(task) === lane).length) + (next_cursor && "+");
        return <Figures figures={["Needs you", "Working", "Queued"].map((lane) => [lane, within(lane)])} />;
      }}
    </Loaded>
  );
}
