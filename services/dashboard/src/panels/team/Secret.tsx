import { Button } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { Buttons, Dialog } from "../../ui/Dialog";
import { Time } from "../../ui/Marks";

interface Props {
  token: string;
  expires?: string;
  /** Whom it is to be handed to. */
  user?: string;
  onClose: () => void;
}

export function Secret({ token, expires, user, onClose }: Props) {
  return (
    <Dialog title={user ? `A token for ${user}` : "Your new token"} onClose={onClose}>
      <p>
        Copy it now: it is not shown again. {expires ? "It lasts until " : "It never expires"}
        <Time at={expires} />.
      </p>
      <Code text={token} wrap />
      <p className="muted">
        {user
          ? `Hand it over privately. They paste it at ${location.origin}, or into `
          : "Send it as a bearer token, or paste it into "}
        <code>terret login {location.origin}</code>.
      </p>
      <Buttons>
        <Button look="primary" onClick={onClose}>
          Done
        </Button>
      </Buttons>
    </Dialog>
  );
}
