import { usePages, useRead } from "../../api/queries";
import { plural } from "../../ui/format";
import { More, Spinner } from "../../ui/States";
import { Reasons } from "./AddDocuments";

/** Uploads, from any client, that are not in the library. */
export function Unread() {
  const waiting = useRead("ListUploads", { state: "waiting", limit: 1 }).data?.total;
  const failed = usePages("ListUploads", { state: "failed" }, (page) => page.files);
  return (
    <>
      {!!waiting && (
        <p className="row muted">
          <Spinner /> Reading {plural(waiting, "file")}
        </p>
      )}
      {!!failed.data?.length && (
        <details>
          <summary className="muted">
            {failed.hasNextPage && "Over "}
            {plural(failed.data.length, "file")} could not be read
          </summary>
          <div className="stack">
            <Reasons outcomes={failed.data} />
            <More query={failed} />
          </div>
        </details>
      )}
    </>
  );
}
